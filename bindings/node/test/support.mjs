import { connect } from "node:net";

/** Connects, and sends an ApiVersions request from the client `c`. */
export function ask(address) {
  const [host, port] = address.split(":");
  const socket = connect(port, host);
  socket.write(Buffer.from("0000000b0012000000000007000163", "hex"));
  return socket;
}
