"""A WebSocket server that names its version in each echo, or with a URL a client that talks until it is closed."""

import asyncio
import http
import os
import sys

import websockets


async def answer_check(path, _):
    return (http.HTTPStatus.OK, [], b"") if path == "/health" else None


async def echo(socket):
    async for message in socket:
        await socket.send(f"{os.environ['VERSION']} {message}")


async def serve():
    async with websockets.serve(echo, "127.0.0.1", int(os.environ["PORT"]), process_request=answer_check):
        await asyncio.Future()


async def talk(url, port):
    async with websockets.connect(url, host="127.0.0.1", port=int(port), compression=None) as socket:
        try:
            while True:
                await socket.send("x" * 100_000)
                print((await socket.recv()).split()[0], flush=True)
                await asyncio.sleep(0.02)
        except websockets.ConnectionClosedOK as closed:
            print("closed with", closed.rcvd.code)


asyncio.run(talk(*sys.argv[1:]) if sys.argv[1:] else serve())
