def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every case of the op table, not a seeded sample")
