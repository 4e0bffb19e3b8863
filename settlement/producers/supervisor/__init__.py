"""The detached process that runs all the commands of one calling process.

`client` is the caller's side, and sends it `orders`. The rest runs in the supervisor: `launch`
starts it, `server` takes the orders, and `job` follows each command, with `processes` for the
operating system and `recorder` for the ledger. `guard` clears up if the supervisor is killed.
"""
