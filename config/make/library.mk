# Builds the MPI headers, the library and the loadable components.

# The bindings

GENERATOR := $(wildcard $(srcdir)/ompi/mpi/c/*.py $(srcdir)/ompi/mpi/c/*.def)
API_TABLES := $(wildcard $(srcdir)/ompi/mpi/c/*.api $(srcdir)/ompi/mpiext/*/*.api)
HEADER_INPUTS := $(API_TABLES) $(wildcard $(srcdir)/ompi/include/*.h $(srcdir)/ompi/mpiext/*/public.h)
GENERATE = $(PYTHON) -B $(srcdir)/ompi/mpi/c/generate.py --source $(srcdir) --output .
BINDINGS := $(patsubst %.api,bindings/%.c,$(notdir $(API_TABLES)))
MPI_HEADERS := include/mpi.h include/mpi-ext.h
table_named = $(filter %/$1.api,$(API_TABLES))

obj/headers.inputs: always
	$(call remember,$(HAVE_CUDA) $(HEADER_INPUTS))

# The generator leaves an unchanged file alone, so a stamp records that it has run.
obj/headers.stamp: $(GENERATOR) $(HEADER_INPUTS) obj/headers.inputs
	$(call step,GEN) $(GENERATE) --define MPIX_CUDA_AWARE_SUPPORT=$(HAVE_CUDA) && touch $@

$(BINDINGS:%.c=obj/%.stamp): obj/bindings/%.stamp: $$(call table_named,$$*) $(GENERATOR)
	$(call step,GEN) $(GENERATE) $< && touch $@

$(BINDINGS): bindings/%.c: obj/bindings/%.stamp ;
$(MPI_HEADERS): obj/headers.stamp ;

# The components. A component's rules.mk may set libs.FOLDER to the libraries that it needs.

COMPONENTS := $(STATIC_COMPONENTS) $(DSO_COMPONENTS)
component_objects = $(call objects_of,$(call sources_under,$1)) \
    $(patsubst %.cu,obj/%.fatbin.o,$(call find,$(1:=/*.cu) $(1:=/*/*.cu)))
dso_of = lib/opaline/mca_$(subst /,_,$(lastword $(subst /mca/, ,$1))).so

include $(addprefix $(srcdir)/,$(call find,ompi/tools/rules.mk $(COMPONENTS:=/rules.mk)))

# The library

CORE_SOURCES := $(filter-out opal/mca/% ompi/mca/% ompi/tools/%,$(call sources_under,opal ompi)) \
    $(call sources_under,$(call find,opal/mca/base opal/mca/common opal/mca/*/base ompi/mca/*/base))
LIBRARY_OBJECTS := $(call objects_of,$(CORE_SOURCES) $(BINDINGS)) \
    $(call component_objects,$(STATIC_COMPONENTS))
LIBRARY := lib/libmpi_abi.so.1
LINK_LIBRARY = $(LIBRARY) $(SYSTEM_LIBS)

# A source file that was deleted must leave whatever it was linked into.
obj/sources.list: always
	$(call remember,$(sort $(call sources_under,opal ompi) $(BINDINGS) $(STATIC_COMPONENTS)))

$(LIBRARY): $(LIBRARY_OBJECTS) $(srcdir)/config/exports.map obj/sources.list
	$(call link,) $(SHARED) -Wl,-soname,$(@F),--version-script,$(srcdir)/config/exports.map \
	    -Wl,-z,nodelete $(foreach folder,$(STATIC_COMPONENTS),$(libs.$(folder))) $(SYSTEM_LIBS)

lib/libmpi_abi.so lib/libmpi.so: | $(LIBRARY)
	$(call step,LN) ln -sf $(notdir $(LIBRARY)) $@

define dso_rule
$(call dso_of,$1): $(call component_objects,$1) obj/sources.list | $(LIBRARY)
	$$(call link,/..) $$(SHARED) $$(libs.$1) $$(LINK_LIBRARY)
endef
$(foreach folder,$(DSO_COMPONENTS),$(eval $(call dso_rule,$(folder))))

STAGED += $(MPI_HEADERS) $(LIBRARY) lib/libmpi_abi.so lib/libmpi.so \
    $(foreach folder,$(DSO_COMPONENTS),$(call dso_of,$(folder)))
