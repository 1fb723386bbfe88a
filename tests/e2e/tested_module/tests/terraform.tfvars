from_folder = "tests"
