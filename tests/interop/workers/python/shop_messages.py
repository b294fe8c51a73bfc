"""What protoc would generate for two files, one of which imports the other."""

from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

_FILES = (
    """name: "shop/price.proto" package: "shop" syntax: "proto3"
    message_type { name: "Price" field { name: "cents" number: 1 type: TYPE_INT64 } }""",
    """name: "shop/billing.proto" package: "shop" syntax: "proto3" dependency: "shop/price.proto"
    message_type { name: "Order" field { name: "price" number: 1 type_name: ".shop.Price" } }
    message_type { name: "Invoice" field { name: "due" number: 1 type_name: ".shop.Price" } }""",
)

_pool = descriptor_pool.Default()
for _file in _FILES:
    _pool.Add(text_format.Parse(_file, FileDescriptorProto()))

Price, Order, Invoice = (
    message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"shop.{name}"))
    for name in ("Price", "Order", "Invoice")
)
