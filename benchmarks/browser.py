"""Headless Chromium, driven through its DevTools protocol: for the dashboard's tests too."""

import asyncio
import base64
import itertools
import os
import platform
import re
import shutil
import signal
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp

from gpuweave.cli.output import say
from gpuweave.sandbox.programs import cache_folder, fill_once, unpack_from_apt

_ON_PATH = ("chromium", "chromium-browser", "google-chrome")
_PACKAGES = ("chromium-headless-shell", "fonts-dejavu-core")
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-port=0",
)
_FONTS = """<fontconfig>
<dir prefix="relative">usr/share/fonts</dir>
<cachedir prefix="xdg">fontconfig</cachedir>
<include ignore_missing="yes">/etc/fonts/fonts.conf</include>
</fontconfig>
"""
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "/": 191}


class Page:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.errors: list[str] = []
        """Uncaught exceptions, and what the page's security policy has refused."""
        self.requested: list[str] = []
        self._socket = socket
        self._serial = itertools.count()

    async def send(self, method: str, **params: object) -> Any:
        """One call at a time. Events are noted on the way to its reply."""
        serial = next(self._serial)
        await self._socket.send_json({"id": serial, "method": method, "params": params})
        while (message := await self._socket.receive_json()).get("id") != serial:
            self._note(message.get("method"), message.get("params"))
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    async def open(self, url: str) -> None:
        await self.send("Page.navigate", url=url)

    async def run(self, script: str) -> Any:
        result = await self.send(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in result:
            raise RuntimeError(f"{script}: {result['result'].get('description')}")
        return result["result"].get("value")

    async def press(self, key: str) -> None:
        text = {"Enter": "\r", "/": "/"}.get(key, "")
        fields = {"key": key, "windowsVirtualKeyCode": _KEY_CODES.get(key, 0)}
        await self.send("Input.dispatchKeyEvent", type="keyDown", text=text, **fields)
        await self.send("Input.dispatchKeyEvent", type="keyUp", **fields)

    async def click(self, selector: str) -> None:
        box = await self.run(
            f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()"
        )
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for step in ("mousePressed", "mouseReleased"):
            await self.send(
                "Input.dispatchMouseEvent", type=step, button="left", clickCount=1, **place
            )

    async def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        await self.send("Emulation.setDeviceMetricsOverride", **size)

    async def prefer(self, scheme: str) -> None:
        feature = {"name": "prefers-color-scheme", "value": scheme}
        await self.send("Emulation.setEmulatedMedia", features=[feature])

    async def screenshot(self) -> bytes:
        return base64.b64decode((await self.send("Page.captureScreenshot"))["data"])

    def _note(self, event: str | None, details: Any) -> None:
        if event == "Runtime.exceptionThrown":
            self.errors.append(str(details["exceptionDetails"]))
        elif event == "Log.entryAdded" and details["entry"]["source"] == "security":
            self.errors.append(details["entry"]["text"])
        elif event == "Network.requestWillBeSent":
            self.requested.append(details["request"]["url"])


@asynccontextmanager
async def browser_page() -> AsyncIterator[Page]:
    program, environ = await chromium()
    # Chromium does not start as root with its sandbox on.
    flags = (*_FLAGS, "--no-sandbox") if os.geteuid() == 0 else _FLAGS
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        log = Path(profile, "log")
        with log.open("wb") as output:  # noqa: ASYNC230
            process = await asyncio.create_subprocess_exec(
                *(program, *flags, f"--user-data-dir={profile}", "about:blank"),
                env={**os.environ, **environ},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            while not (found := re.search(r"listening on ws://([^/]+)/", log.read_text())):
                if process.returncode is not None:
                    raise RuntimeError(f"{program} did not start: {log.read_text()[-2000:]}")
                await asyncio.sleep(0.02)
            async with aiohttp.ClientSession() as http:
                async with http.put(f"http://{found[1]}/json/new") as reply:
                    address = (await reply.json())["webSocketDebuggerUrl"]
                async with http.ws_connect(address, max_msg_size=0) as socket:
                    page = Page(socket)
                    for domain in ("Page", "Runtime", "Log", "Network"):
                        await page.send(f"{domain}.enable")
                    await page.resize(1440, 900)
                    yield page
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


async def chromium() -> tuple[str, dict[str, str]]:
    """The program, and what it needs in its environment."""
    if on_path := next(filter(None, map(shutil.which, _ON_PATH)), None):
        return on_path, {}
    root = cache_folder() / f"chromium-{platform.machine()}"
    await fill_once(root, "Chromium with apt (100 MB)", _unpack, say)
    libraries = [*root.glob("**/*-linux-gnu"), *root.glob("usr/lib/*/pulseaudio")]
    return str(root / "usr/lib/chromium/chromium-headless-shell"), {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        "FONTCONFIG_FILE": str(root / "fonts.conf"),
    }


async def _unpack(root: Path) -> None:
    await unpack_from_apt(_PACKAGES, "Put chromium or google-chrome on PATH", root)
    (root / "fonts.conf").write_text(_FONTS)
