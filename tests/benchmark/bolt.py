from benchmark.family import main

if __name__ == "__main__":
    main("bolt")
