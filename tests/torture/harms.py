"""The kinds of harm, and how much of each a run does. Each is the name of a method."""

PER_THOUSAND_KILLS = {
    # Of `Processes`:
    "kill": 1000,
    "interrupt": 3000,
    "terminate": 300,
    "freeze": 60,
    "hold_transaction": 20,
    # Of the database, if it has such a method:
    "fail_commits": 100,
    "change_isolation": 30,
    "drop_connections": 30,
    "restart": 5,
    "fail_over": 2,
    # Of `Probes`:
    "stall_database": 5,
    "hold_agent": 5,
    "freeze_lock_holder": 3,
}


def schedule(options, offered, chance):
    """The names of a run's harms, in order. Each that is on offer comes at least once."""
    names = [
        name
        for name, rate in PER_THOUSAND_KILLS.items()
        if name in offered and (options.only is None or name in options.only)
        for _ in range(-(-rate * options.kills // 1000))
    ]
    chance.shuffle(names)
    return names
