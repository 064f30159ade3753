# Programs that do not come from apt are kept here, for this user.
export ROOTMETA_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rootmeta
export PATH := $(PATH):$(ROOTMETA_TOOLS)/bin

MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod tools/go.mod integration/*/go.mod))
STAMP := $(if $(VERSION),-X github.com/rootmeta/rootmeta/internal/base/version.stamped=$(VERSION))

# go-zookeeper/zk 1.0.4 races with itself: on connecting, sendSetWatches reads lastZxid while recvLoop
# may write it. No caller can order the two, and either value is one that the server has sent. So that
# package alone is not instrumented; all of rootmeta's code is, its callbacks included.
RACE := -race -gcflags=github.com/go-zookeeper/zk=-race=false

.PHONY: build quick bench soak test test-unraced test-seeds test-web lint vet generate check-generated dist

# ./rootmeta. VERSION=v1.2.3 overrides the version that Go records.
build:
	go build -trimpath -ldflags '$(STAMP)' -o rootmeta ./cmd/rootmeta

# The inner loop, without the race detector. It leaves out the tests that need an outside program, and
# those of faults and limits, which wait on the real clock.
quick:
	go test -short -vet=off -p 4 $(TESTFLAGS) $$(go list ./... | grep -Ev 'integration/(faults|features/limits)')

# The race detector would make these ten times slower, to little end: they simulate, compute on one
# goroutine, or drive other processes. A few seeds of the simulation, and the loads into a cluster, do run under it.
# Its runtime can also abort in a simulation of many clusters (golang/go#78156).
UNRACED := integration/(simulation|proofs|contract|features/(limits|deploy))|/planner|/ingest
TEST := ROOTMETA_TEST_ALL=1 go test -vet=off -timeout 30m $(TESTFLAGS)

# Every test but the long ones of soak. Fetches what is missing, rather than skip.
# Several packages mostly wait for sessions to expire, so one more runs at a time than there are cores.
test:
	scripts/fetch cc zookeeper chromium ip strace spin curl node promtool minio postgres
	$(TEST) $(RACE) -p $$(($$(getconf _NPROCESSORS_ONLN) + 1)) $$(go list ./... | grep -Ev '$(UNRACED)')
	$(MAKE) -j 2 test-unraced test-seeds test-web

test-unraced:
	$(TEST) $$(go list ./... | grep -E '$(UNRACED)')

test-web:
	cd integration/web && $(TEST) $(RACE) ./...

test-seeds:
	$(TEST) $(RACE) ./internal/app/ingest -run '^Test(ALoad|Loads)'
	$(TEST) $(RACE) ./integration/simulation -run Seeds -seeds 6
	$(TEST) ./integration/simulation -run 'Seeds|EveryChange' -stride 1 -seed 100 -seeds 100

# The linter's cache is keyed by content but holds paths. Shared by two checkouts, it makes one report
# findings that the configuration excludes, in files of the other. So each checkout has its own.
lint: export GOLANGCI_LINT_CACHE := $(ROOTMETA_TOOLS)/lint/$(firstword $(shell pwd | cksum))
lint:
	scripts/fetch golangci-lint
	for module in $(MODULES); do (cd $$module && golangci-lint run --config '$(CURDIR)/.golangci.yml' ./...) || exit; done

vet:
	for module in $(MODULES); do go -C $$module vet ./... || exit; done

# internal/wire, from proto/.
generate:
	go -C tools run ./protogen
	go -C tools run ./protogen -proto ../examples/presence/proto -out ../examples/presence/pb

check-generated:
	scripts/check-generated

# rootmeta beside its peers, for about 45 minutes. BENCHFLAGS='-only put' picks suites.
bench:
	scripts/fetch zookeeper minio nginx postgres
	go -C integration/bench run . $(BENCHFLAGS)

# The campaigns of docs/reliability.md, for some hours.
SEED ?= 1
SEEDS ?= 20000
FAULTS ?= 3000
DISK ?= /var/tmp
# The faults are shared among three campaigns, since each check of one reads all the fences so far. A fourth is on PostgreSQL.
CAMPAIGN := ROOTMETA_TEST_ALL=1 go test ./integration/faults/soak -v -timeout 0 -parallel 2
soak:
	scripts/fetch zookeeper ip strace minio postgres
	$(CAMPAIGN) -seed $(SEED) -faults $$(($(FAULTS) / 3))
	$(CAMPAIGN) -seed $$(($(SEED) + 1)) -faults $$(($(FAULTS) / 3)) -disk $(DISK)
	$(CAMPAIGN) -seed $$(($(SEED) + 2)) -faults $$(($(FAULTS) / 3))
	$(CAMPAIGN) -seed $$(($(SEED) + 3)) -faults $$(($(FAULTS) / 6)) -store postgres
	ROOTMETA_TEST_ALL=1 go test ./integration/faults/processes -long
	go test ./integration/simulation/replay -timeout 0 -seeds 100
	go run ./integration/simulation/replay -seed $(SEED) -seeds $(SEEDS)
	go run ./integration/simulation/replay -seed $(SEED) -seeds $(SEEDS) -faults 25
	go test ./integration/simulation -v -timeout 0 -run 'Level|Linear|RepairOfTheMaster' -cycles 1000 -stride 1 -splits 4000
	ROOTMETA_TEST_ALL=1 go test ./integration/proofs/mutations -v -timeout 0 -mutate
	ROOTMETA_TEST_ALL=1 go test ./integration/features/limits -slow
	go test ./internal/app/ingest -run WhateverEncodingCSV -files 100000
	go -C integration/bench run . -only steady,huge,level,marks
	scripts/fuzz 3m

# Static archives for Linux and macOS in dist/. Tests this machine's, `go install`, and the Helm chart.
dist:
	VERSION='$(VERSION)' scripts/dist
	scripts/fetch zookeeper kubernetes
	ROOTMETA_TEST_ALL=1 go test ./integration/features/deploy -count 1 -chart
