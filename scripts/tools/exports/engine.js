// Runs Perfetto's trace processor, which is built as a browser's worker, under Node.
// Usage: node engine.js ENGINE_BUNDLE < requests > replies. Both are a TraceProcessorRpcStream.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const bundle = path.resolve(process.argv[2]);

class LocalRequest {
  open(method, name) {
    this.name = name;
  }
  send() {
    this.response = fs.readFileSync(path.join(path.dirname(bundle), this.name));
  }
}

Object.assign(globalThis, {
  self: globalThis,
  location: { href: "file:///" },
  WorkerGlobalScope: class {},
  XMLHttpRequest: LocalRequest,
});
const requests = new Uint8Array(fs.readFileSync(0));
const output = process.stdout;
console.log = console.error;
// The bundle refuses to run where it sees Node.
const inWorker = `(function (process) {${fs.readFileSync(bundle, "utf8")}\n})`;
vm.runInThisContext(inWorker)(undefined);

const port = { postMessage: (reply) => output.write(reply) };
self.onmessage({ data: port });
setImmediate(() => port.onmessage({ data: requests }));
