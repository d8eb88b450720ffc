"""mmda beside stock MMDetection, both in one run. A case returns rows of times in ms and memory in MB."""
