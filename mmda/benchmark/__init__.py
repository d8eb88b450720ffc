"""mmda beside stock MMDetection, both in one run. A case returns a row of times in ms and memory in MB."""
