"""A small editor that speaks raw JSON to a real `modelblaster serve`, sharing no code with it."""

import asyncio
import itertools
import json
import os
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote

OPTIMIZE = "refactor.rewrite.modelblaster.optimize"
APPLY = "refactor.rewrite.modelblaster.apply"
CANCEL = "refactor.rewrite.modelblaster.cancel"
WORKLOAD = "refactor.rewrite.modelblaster.workload"
PATIENCE = int(os.environ.get("PATIENCE_SECONDS", 120))

FULL = {
    "general": {"positionEncodings": ["utf-8"]},
    "window": {"workDoneProgress": True},
    "workspace": {"workspaceEdit": {"documentChanges": True}, "configuration": True},
    "textDocument": {"codeAction": {"dataSupport": True, "resolveSupport": {"properties": ["edit"]}}},
}
PLUGIN = FULL | {
    "window": {"workDoneProgress": True, "showDocument": {"support": True}},
    "workspace": FULL["workspace"] | {"applyEdit": True, "codeLens": {"refreshSupport": True}},
    "experimental": {"modelblaster": {"state": True}},
}


class ServerError(Exception):
    pass


class Editor:
    def __init__(self, folder):
        self.folder = folder
        self.process = None
        self.settings = None
        self.choice = None
        self.buffers = {}
        self.events = []
        self._ids = itertools.count()
        self._arrival = asyncio.Condition()

    async def start(self, capabilities, command=None, **params):
        pipe = asyncio.subprocess.PIPE
        self.log = self.folder / "server.log"
        with self.log.open("wb") as log:
            beside = shutil.which("modelblaster", path=Path(sys.executable).parent)
            command = command or [beside or "modelblaster", "serve"]
            self.process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, stderr=log, cwd=self.folder
            )
        self.reader = asyncio.create_task(self._read())
        reply = await self.request("initialize", {"processId": None, "capabilities": capabilities, **params})
        self.encoding = reply["capabilities"].get("positionEncoding")
        self.notify("initialized", {})

    def notify(self, method, params):
        self._send({"method": method, "params": params})

    async def request(self, method, params):
        number = next(self._ids)
        self._send({"id": number, "method": method, "params": params})
        reply = await self.until(lambda event: event.get("id") == number and "method" not in event)
        if "error" in reply:
            raise ServerError(reply["error"]["message"])
        return reply["result"]

    async def until(self, wanted, since=0):
        async with asyncio.timeout(PATIENCE), self._arrival:
            return await self._arrival.wait_for(lambda: next(filter(wanted, self.events[since:]), None))

    async def message(self, pattern, since=0):
        def matches(event):
            return event.get("method") == "window/showMessage" and re.search(pattern, event["params"]["message"])

        return (await self.until(matches, since))["params"]

    async def progress(self, pattern):
        event = await self.until(lambda e: e.get("method") == "$/progress" and re.search(pattern, json.dumps(e)))
        return event["params"]

    def open(self, name, text):
        uri = (self.folder / name).as_uri()
        self.buffers[uri] = Buffer(self, uri, text)
        return self.buffers[uri]

    def apply(self, edit):
        """Opens the files that are not open yet."""
        for change in edit["documentChanges"]:
            uri, version = change["textDocument"]["uri"], change["textDocument"]["version"]
            if version is None:
                assert uri not in self.buffers
                path = Path(unquote(uri.removeprefix("file://")))
                version = self.open(path, path.read_bytes().decode("latin-1")).version
            self.buffers[uri].apply({"documentChanges": [change | {"textDocument": {"uri": uri, "version": version}}]})

    async def command(self, name, **argument):
        params = {"command": f"modelblaster.{name}", "arguments": [argument]}
        return await self.request("workspace/executeCommand", params)

    async def stop(self):
        if self.process is None:
            return
        self.process.stdin.close()
        await asyncio.wait_for(asyncio.gather(self.process.wait(), self.reader), PATIENCE)

    def _answer(self, method, params):
        match method:
            case "workspace/configuration":
                return [self.settings]
            case "workspace/applyEdit":
                self.apply(params["edit"])
                return {"applied": True}
            case "window/showMessageRequest":
                return next((each for each in params["actions"] if each["title"] == self.choice), None)
            case "window/showDocument":
                return {"success": True}
        return None

    def _send(self, message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    async def _read(self):
        while not self.process.stdout.at_eof():
            try:
                header = await self.process.stdout.readuntil(b"\r\n\r\n")
            except asyncio.IncompleteReadError:
                return
            length = int(re.match(rb"Content-Length: (\d+)", header)[1])
            event = json.loads(await self.process.stdout.readexactly(length))
            if "method" in event and "id" in event:
                self._send({"id": event["id"], "result": self._answer(event["method"], event.get("params"))})
            async with self._arrival:
                self.events.append(event)
                self._arrival.notify_all()


class Buffer:
    def __init__(self, editor, uri, text):
        self.editor, self.uri, self.text, self.version = editor, uri, text, 1
        self._codec, self._unit = ("utf-8", 1) if editor.encoding == "utf-8" else ("utf-16-le", 2)
        item = {"uri": uri, "languageId": "lisp", "version": 1, "text": text}  # as Neovim takes a .cl file to be
        editor.notify("textDocument/didOpen", {"textDocument": item})

    def position(self, offset):
        *above, line = self.text[:offset].split("\n")
        return {"line": len(above), "character": len(line.encode(self._codec)) // self._unit}

    def offset(self, position):
        lines = self.text.split("\n")
        start = lines[position["line"]].encode(self._codec)[: position["character"] * self._unit]
        return sum(len(line) + 1 for line in lines[: position["line"]]) + len(start.decode(self._codec))

    def text_at(self, where):
        return self.text[self.offset(where["start"]) : self.offset(where["end"])]

    def replace(self, old, new):
        start = self.text.index(old)
        self.splice(start, start + len(old), new)

    def splice(self, start, end, new, **extra):
        self._change([{"range": {"start": self.position(start), "end": self.position(end)}, "text": new}], **extra)

    def apply(self, edit):
        if "changes" in edit:
            edits = edit["changes"][self.uri]
        else:
            (change,) = edit["documentChanges"]
            assert change["textDocument"] == {"uri": self.uri, "version": self.version}
            edits = change["edits"]
        edits = sorted(edits, key=lambda each: self.offset(each["range"]["start"]))
        self._change([{"range": each["range"], "text": each["newText"]} for each in reversed(edits)])

    async def diagnostics(self, since=0):
        """The latest for this version."""

        def is_current(event):
            params = event.get("params") or {}
            return "diagnostics" in params and (params["uri"], params.get("version")) == (self.uri, self.version)

        await self.editor.until(is_current, since)
        return next(filter(is_current, reversed(self.editor.events)))["params"]["diagnostics"]

    async def until_codes(self, wanted, code):
        """Waits for as many diagnostics with that code, since another file's change shows without a new version."""

        def count():
            events = (each.get("params") or {} for each in reversed(self.editor.events))
            latest = next((each for each in events if "diagnostics" in each and each["uri"] == self.uri), {})
            found = [each for each in latest.get("diagnostics", ()) if each["code"] == code]
            return latest.get("version") == self.version and len(found) == wanted

        await self.editor.until(lambda _: count(), len(self.editor.events) - 1)

    async def offered(self):
        return [self.text_at(each["range"]) for each in await self.diagnostics() if each["code"] == "faster-variant"]

    async def actions(self, at, only=None):
        return {action["kind"]: action for action in reversed(await self.listed(at, only))}

    async def listed(self, at, only=None, **context):
        place = self.position(self.text.index(at))
        params = {
            "textDocument": {"uri": self.uri},
            "range": {"start": place, "end": place},
            "context": {"diagnostics": [], **({"only": only} if only else {}), **context},
        }
        return await self.editor.request("textDocument/codeAction", params)

    async def ask(self, method, **params):
        return await self.editor.request(f"textDocument/{method}", {"textDocument": {"uri": self.uri}, **params})

    async def lenses(self):
        return [(self.text_at(each["range"]), each["command"]["title"]) for each in await self.ask("codeLens")]

    async def inlays(self):
        """Each label, with the text of its line before it."""
        hints = await self.ask("inlayHint", range={"start": self.position(0), "end": self.position(len(self.text))})
        return [(self.text[: self.offset(each["position"])].rpartition("\n")[2], each["label"]) for each in hints]

    async def hover(self, at):
        found = await self.ask("hover", position=self.position(self.text.index(at)))
        return found and (self.text_at(found["range"]), found["contents"]["value"])

    async def completions(self, after):
        items = await self.ask("completion", position=self.position(self.text.index(after) + len(after)))
        return items and {each["label"]: each["textEdit"] for each in items}

    async def optimize(self, **argument):
        await self.command("optimize", **argument)

    async def command(self, name, **argument):
        return await self.editor.command(name, **{"uri": self.uri, **argument})

    def _change(self, changes, **extra):
        for change in changes:
            start, end = self.offset(change["range"]["start"]), self.offset(change["range"]["end"])
            self.text = self.text[:start] + change["text"] + self.text[end:]
        self.version += 1
        target = {"uri": self.uri, "version": self.version}
        self.editor.notify("textDocument/didChange", {"textDocument": target, "contentChanges": changes, **extra})
