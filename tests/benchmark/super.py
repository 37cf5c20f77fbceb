from benchmark.family import Family, main

if __name__ == "__main__":
    main(Family("Super", "full-super", None, drafting_lanes=4), Family("Super", "toy-super", None, drafting_lanes=4))
