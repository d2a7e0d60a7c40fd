from gpuweave.shared.placement.expansion.offers import Offer, PoolLimits, for_sale
from gpuweave.shared.placement.expansion.reserve import top_up
from tests.support.builders import machine


def test_only_the_cheapest_offer_of_each_size_is_weighed():
    offers = [Offer(f"t{n}", machine("placeholder", 1 + n % 2), (), 100.0 - n) for n in range(100)]
    supply, weighed = for_sale(offers, {"default": PoolLimits(300, 1e6, 300, 0)}), set()

    def account_of(offer):
        weighed.add(offer.key)
        return supply.account_of(offer)

    bought = top_up(offers, supply._replace(account_of=account_of), 300, 0)
    assert [offer.key for offer in bought] == ["t99"] * 300
    assert weighed == {"t98", "t99"}
