"""Serves the provider as a plugin, over the protocol whose number is the first argument.

With a version as the second, it is the depot.
"""

import base64
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc  # type: ignore[import-untyped]

from provider.certificate import self_signed
from provider.depot import Depot
from provider.lab import Lab
from provider.wire import pb


def handler(serve: Callable[[Any], Any], request: Any) -> Any:
    return grpc.unary_unary_rpc_method_handler(
        lambda message, _: serve(message), request.FromString, lambda reply: reply.SerializeToString()
    )


def main() -> None:
    protocol = int(sys.argv[1])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    lab = Depot(protocol, sys.argv[2]) if sys.argv[2:] else Lab(protocol)
    # A method that has two names has them in the order of the protocols.
    methods = {
        "GetSchema GetProviderSchema": handler(lab.schemas, pb.Empty),
        "GetResourceIdentitySchemas": handler(lab.identity_schemas, pb.Empty),
        "PrepareProviderConfig ValidateProviderConfig": handler(
            lab.validate_provider, pb.ValidateProviderRequest
        ),
        "ValidateResourceTypeConfig ValidateResourceConfig": handler(lab.validate, pb.ConfigRequest),
        "ValidateEphemeralResourceConfig": handler(lab.validate, pb.ConfigRequest),
        "Configure ConfigureProvider": handler(lab.configure, pb.ConfigureRequest),
        "UpgradeResourceState": handler(lab.upgrade, pb.UpgradeRequest),
        "UpgradeResourceIdentity": handler(lab.upgrade_identity, pb.UpgradeRequest),
        "MoveResourceState": handler(lab.move, pb.MoveRequest),
        "ImportResourceState": handler(lab.import_things, pb.ImportRequest),
        "ReadResource": handler(lab.read, pb.ReadRequest),
        "PlanResourceChange": handler(lab.plan, pb.PlanRequest),
        "ApplyResourceChange": handler(lab.apply, pb.ApplyRequest),
        "OpenEphemeralResource": handler(lab.open, pb.ConfigRequest),
        "RenewEphemeralResource": handler(lab.renew, pb.LeaseRequest),
        "CloseEphemeralResource": handler(lab.close, pb.LeaseRequest),
        "GetFunctions": handler(lab.functions, pb.Empty),
        "CallFunction": handler(lab.call, pb.CallRequest),
        "Stop StopProvider": handler(lab.stop, pb.Empty),
    }
    named = {names.split()[0 if protocol == 5 else -1]: serve for names, serve in methods.items()}
    services = [
        grpc.method_handlers_generic_handler(f"tfplugin{protocol}.Provider", named),
        grpc.method_handlers_generic_handler(
            "plugin.GRPCController", {"Shutdown": handler(lambda _: os._exit(0), pb.Empty)}
        ),
    ]
    server = grpc.server(ThreadPoolExecutor(32), handlers=services)
    folder = os.environ.get("PLUGIN_UNIX_SOCKET_DIR") or tempfile.gettempdir()
    socket, shown = os.path.join(folder, f"lab-{os.getpid()}"), ""
    if "PLUGIN_CLIENT_CERT" in os.environ:
        key, certificate, der = self_signed()
        server.add_secure_port(f"unix:{socket}", grpc.ssl_server_credentials([(key, certificate)]))
        shown = base64.b64encode(der).decode().rstrip("=")
    else:
        server.add_insecure_port(f"unix:{socket}")
    server.start()
    print(f"1|{protocol}|unix|{socket}|grpc|{shown}", flush=True)
    server.wait_for_termination()


main()
