# Runs each of cloud-init's stages when its unit asks. Under emulation the imports take longer than
# the stages do, so they are done once.
import gc
import os
import sys

gc.disable()
from cloudinit.cmd.main import main

gc.freeze()
while True:
    with open("/run/stage") as request:
        sys.argv = ["cloud-init"] + request.read().split()
    if os.fork() == 0:
        sys.exit(main())
    _, status = os.wait()
    with open("/run/stage-status", "w") as reply:
        print(os.waitstatus_to_exitcode(status), file=reply)
