from benchmark.family import Family, main

if __name__ == "__main__":
    main(Family("Bolt", "full", "bolt", drafting_lanes=16), Family("Bolt", "toy", "toy-sink", drafting_lanes=16))
