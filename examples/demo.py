"""Founds three nodes, destroys one's disk, heals, and scales to five, while a client keeps writing."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from writer import Writer

from standfast import Driver


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="standfast-demo-") as folder:

        def standfast(*arguments: str) -> None:
            print(f"\n$ standfast {' '.join(arguments)}", flush=True)
            subprocess.run([sys.executable, "-m", "standfast", "-C", folder, *arguments, "--yes"], check=True)

        # The nodes' disks go in the temporary folder too, so that nothing is left behind.
        os.environ["STANDFAST_HOME"] = str(Path(folder, "home"))
        standfast("init")
        try:
            standfast("up")
            driver = Driver(work_dir=folder)
            with Writer(driver.env()) as writer:
                victim = next(
                    node.name for node in driver.status().cluster("main").nodes if node.role == "voter"
                )
                print(
                    f"\nA client is now writing through the load balancer. Destroying the disk of {victim}."
                )
                shutil.rmtree(next(Path(folder).glob(f"home/clusters/*/machines/{victim}/data")))
                standfast("status")
                standfast("up")
                standfast("up", "--set", "clusters.main.count=5")
            lost = writer.lost()
        finally:
            standfast("destroy")
    print(f"\nwrites acknowledged: {len(writer.acknowledged)}\nwrites lost: {len(lost)}")
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main())
