version: "2"

run:
  tests: true
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - fatcontext
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - gosec
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # integer conversions: sizes here are bounded by named limits
        - G204 # the tools and fixtures exist to run programs
        - G301 # permissions are left to the umask
        - G302
        - G306
        - G304 # users name the files that commands read
        - G401 # MD5 is part of a region's name, not a defence
        - G501
        - G404 # jitter and seeded simulations
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    generated: strict
    rules:
      - path: (_test\.go$|^integration/)
        linters: [gosec]
      - path: ^examples/counters/ # Calling the endpoint that a route names is what it is there to show.
        linters: [gosec]
        text: G704
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/rootmeta/rootmeta]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
