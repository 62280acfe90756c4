"""A Ray node on loopback, until its input closes: `ray_node FOLDER [HEAD'S ADDRESS]`. It prints the address."""

import sys

from modelblaster.server.batch import loopback

if __name__ == "__main__":
    settings = loopback.confine()
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    folder, head = (*sys.argv[1:], None)[:2]
    ports = {"min_worker_port": 0, "max_worker_port": 0, "node_manager_port": 0}
    node = Node(
        RayParams(
            node_ip_address=loopback.ADDRESS,
            gcs_address=head,
            num_cpus=1,
            num_gpus=0,
            temp_dir=folder,
            **ports,
            **settings,
        ),
        head=head is None,
    )
    print(node.gcs_address, flush=True)
    sys.stdin.read()
