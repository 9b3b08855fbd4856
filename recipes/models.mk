# Training the shipped models, and measuring them. docs/model-card.md says what DATA holds.
DATA ?= data
DEVICE ?= cpu
STEPS ?= 20000
TRAIN := $(BIN)/faintspot train --overwrite
STILLS := $(addprefix $(DATA)/,NUAA-SIRST NUDT-SIRST IRSTD-1K empty-scenes)
CLIPS := $(addprefix $(DATA)/,halmstad ground-clutter pan-tilt)
SCENERY := $(addprefix $(DATA)/,roadscene hit-uav)

.PHONY: cascade next-cascade next-motion enlargement lci lci-plus

figures: .venv/installed-dev
	$(BIN)/python benchmarks/measure_models.py $(DATA)

cascade: .venv/installed-dev
	$(TRAIN) $(STILLS) --steps 32000 --device $(DEVICE) --out build/cascade.faintspot

next-cascade: .venv/installed-dev
	$(TRAIN) $(STILLS) $(CLIPS) $(SCENERY) $(DATA)/fieldscale --recipe recipes/cascade.toml \
		--continue-from recipes/states/cascade.state --steps $(STEPS) --device $(DEVICE) \
		--out build/cascade.faintspot

next-motion: .venv/installed-dev
	$(TRAIN) $(STILLS) $(CLIPS) $(SCENERY) --recipe recipes/motion-network.toml \
		--continue-from recipes/states/motion-network.state --steps $(STEPS) --device $(DEVICE) \
		--out build/motion-network.faintspot
	$(TRAIN) $(CLIPS) $(DATA)/empty-scenes --method motion --recipe recipes/motion.toml \
		--from build/motion-network.faintspot --out build/motion.faintspot

enlargement: .venv/installed-dev
	$(TRAIN) $(STILLS) $(CLIPS) $(SCENERY) $(DATA)/fieldscale --method enlargement \
		--recipe recipes/enlargement.toml --device $(DEVICE) --out build/enlargement.faintspot

lci: .venv/installed-dev
	$(TRAIN) $(STILLS) --method lci --recipe recipes/lci.toml --out build/lci.faintspot

lci-plus: .venv/installed-dev
	$(TRAIN) $(STILLS) $(CLIPS) $(SCENERY) $(DATA)/fieldscale --method lci-plus \
		--recipe recipes/lci-plus.toml --out build/lci-plus.faintspot
