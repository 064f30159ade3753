# Programs that do not come from apt are kept here, for this user.
export ROOTMETA_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rootmeta
export PATH := $(PATH):$(ROOTMETA_TOOLS)/bin

MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod tools/go.mod integration/*/go.mod))
STAMP := $(if $(VERSION),-X github.com/rootmeta/rootmeta/internal/base/version.stamped=$(VERSION))

# go-zookeeper/zk 1.0.4 races with itself: on connecting, sendSetWatches reads lastZxid while recvLoop
# may write it. No caller can order the two, and either value is one that the server has sent. So that
# package alone is not instrumented; all of rootmeta's code is, its callbacks included.
RACE := -race -gcflags=github.com/go-zookeeper/zk=-race=false

.PHONY: build quick bench soak test simulate-races simulate-scenes simulate-faults lint vet generate check-generated dist

# ./rootmeta. VERSION=v1.2.3 overrides the version that Go records.
build:
	go build -trimpath -ldflags '$(STAMP)' -o rootmeta ./cmd/rootmeta

# The inner loop: every test that needs no outside program, without the race detector.
quick:
	go test -short -p 3 $(TESTFLAGS) ./...

# Every test but the long ones of soak, with the race detector. Fetches what is missing, rather than skip.
# Several packages mostly wait for sessions to expire, so one more runs at a time than there are cores.
# The detector makes a simulation ten times slower, so only a few seeds run under it, and all the rest without.
SIMULATION := ./integration/simulation
test:
	scripts/fetch cc zookeeper chromium ip strace spin curl node promtool minio
	ROOTMETA_TEST_ALL=1 go test -vet=off $(RACE) -p $$(($$(getconf _NPROCESSORS_ONLN) + 1)) -timeout 30m $(TESTFLAGS) $$(go list ./... | grep -v simulation$$)
	$(MAKE) -j 3 simulate-races simulate-scenes simulate-faults

simulate-races:
	go test -vet=off $(RACE) $(SIMULATION) -run Seeds -seeds 6
simulate-scenes:
	go test -vet=off $(SIMULATION) -skip 'Seeds|EveryChange'
simulate-faults:
	go test -vet=off $(SIMULATION) -run 'Seeds|EveryChange' -stride 1 -seed 100 -seeds 200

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

# rootmeta beside its peers, for about 12 minutes. BENCHFLAGS='-only put' picks suites.
bench:
	scripts/fetch zookeeper minio nginx
	go -C integration/bench run . $(BENCHFLAGS)

# The campaigns of docs/reliability.md, for about two hours.
SEED ?= 1
SEEDS ?= 100000
FAULTS ?= 1000
soak:
	scripts/fetch zookeeper ip strace minio
	ROOTMETA_TEST_ALL=1 go test ./integration/soak -v -timeout 0 -parallel 2 -seed $(SEED) -faults $(FAULTS)
	ROOTMETA_TEST_ALL=1 go test ./integration/processes -long
	cd integration/simulation && GOMAXPROCS=1 GOGC=400 go test -run Seeds -timeout 0 -seed $(SEED) -seeds $(SEEDS)
	go test ./integration/simulation -v -timeout 0 -run 'Level|Linear|RepairOfTheMaster' -cycles 1000 -stride 1
	ROOTMETA_TEST_ALL=1 go test ./integration/mutations -v -timeout 0 -mutate
	ROOTMETA_TEST_ALL=1 go test ./integration/limits -slow
	go -C integration/bench run . -only steady
	scripts/fuzz

# Static archives for Linux and macOS in dist/. Tests this machine's, `go install`, and the Helm chart.
dist:
	VERSION='$(VERSION)' scripts/dist
	scripts/fetch zookeeper kubernetes
	ROOTMETA_TEST_ALL=1 go test ./integration/deploy -count 1 -chart
