// Pipes Perfetto's RPC protocol through the trace processor of its web viewer: requests on stdin, replies on stdout.
// usage: node engine.js VIEWER_FOLDER
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];

// The engine is written for a web worker, which fetches its WebAssembly.
class LocalRequest {
  open(method, url) {
    this.name = path.basename(url);
  }
  send() {
    this.response = fs.readFileSync(path.join(folder, this.name));
  }
}

const worker = {
  XMLHttpRequest: LocalRequest,
  WorkerGlobalScope: Object,
  location: { href: "engine_bundle.js" },
  console: new console.Console(process.stderr),
  Uint8Array,
  TextDecoder,
  crypto: require("crypto").webcrypto,
  performance,
  setTimeout,
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

// It finishes starting in promises of its own.
setImmediate(() => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  worker.onmessage({ data: port });
  process.stdin.on("data", (request) => port.onmessage({ data: request }));
});
