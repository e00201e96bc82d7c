import sample

print(sample.SEEN)
