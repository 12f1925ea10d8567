# Times this build against other MPIs: make bench PEER=/opt/mpich BENCHFLAGS="--ranks 2 8"

.PHONY: bench
bench: staged
	$(PYTHON) -B $(srcdir)/bench/measure.py . $(PEER:%=--peer %) $(BENCHFLAGS)
