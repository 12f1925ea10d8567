# Passes every goal on to ./build. Configure copies this to the top when it is run there.

GOALS := $(or $(MAKECMDGOALS),all)

.PHONY: $(GOALS) forward
$(GOALS): forward
	@:

forward:
	@$(MAKE) -C build $(GOALS)
