"""Whether a bucket shows its one writer's writes, all of them and no others. Pure.

A bucket numbers its writes one by one. So a number that we were given twice, or that the bucket
has not reached, shows a wipe or a rollback, and one that we were never given shows another's write
or a late one of our own.
"""

from typing import NamedTuple


class Contents(NamedTuple):
    keys: int
    last_revision: int


class Receipts:
    def __init__(self, last_revision: int = 0) -> None:
        self._checked = last_revision
        self._revisions: list[int] = []
        self._earlier = 0
        self._turnover = 0

    def wrote(self, revision: int) -> None:
        self._revisions.append(revision)

    def key_came_or_went(self) -> None:
        self._turnover += 1

    def begin_check(self) -> None:
        """Call it before asking the bucket what it holds."""
        self._earlier, self._turnover = len(self._revisions), 0

    def explain(self, found: Contents, keys: int) -> bool:
        """Call it once the writes that were under way at the bucket's answer have ended.

        `keys` is how many we now take it to have. The next check starts from `found` either way.
        """
        last = found.last_revision
        earlier, meanwhile = self._revisions[: self._earlier], self._revisions[self._earlier :]
        due = sorted(earlier + [revision for revision in meanwhile if revision <= last])
        checked, self._checked = self._checked, last
        self._revisions = [revision for revision in meanwhile if revision > last]
        return (
            len(due) == last - checked
            and due == list(range(checked + 1, last + 1))
            and abs(found.keys - keys) <= self._turnover
        )
