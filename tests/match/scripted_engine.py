"""A USI engine that plays its arguments in turn, and logs what it is told to the first."""

import sys

log, *script = sys.argv[1:]
with open(log, "a", buffering=1) as heard:
    for line in sys.stdin:
        heard.write(line)
        match line.split():
            case ["usi"]:
                print("usiok", flush=True)
            case ["isready"]:
                print("readyok", flush=True)
            case ["usinewgame"]:
                moves = iter(script * 100)
            case ["go", *_]:
                if (move := next(moves)) == "crash":
                    break
                if move != "hang":
                    print("info multipv 1 score cp 600\ninfo multipv 2 score mate -2")
                    print(f"bestmove {move} ponder 1a1b", flush=True)
                if move == "resign" and "leave" in script:
                    break
