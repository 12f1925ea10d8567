# Installs the staged files, and lists what the tarball holds.

.PHONY: staged install-staged uninstall-staged
staged: $(STAGED)

DESTINATION = $(DESTDIR)$(prefix)

install-staged: staged
	@set -e; for file in $(STAGED); do \
	    $(MKDIR_P) "$(DESTINATION)/$$(dirname $$file)"; \
	    if test -h $$file; then ln -sf "$$(readlink $$file)" "$(DESTINATION)/$$file"; \
	    elif test -x $$file; then $(INSTALL_PROGRAM) $$file "$(DESTINATION)/$$file"; \
	    else $(INSTALL_DATA) $$file "$(DESTINATION)/$$file"; fi; \
	done; echo "Installed in $(DESTINATION)"

uninstall-staged:
	@cd "$(DESTINATION)" && rm -f $(STAGED) && for folder in $(sort $(dir $(STAGED))); do \
	    test ! -d $$folder || rmdir --parents --ignore-fail-on-non-empty $$folder; \
	done

DISTRIBUTED := $(call find,README.md quickstart 3rd-party config docs examples ompi opal test)
