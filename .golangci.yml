version: "2"

run:
  timeout: 10m

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point down this order only. Tests may import anything.
    #
    #   cmd > testnet > internal/daemon > peer > the rest of internal > reliability >
    #   multicast > localstore > selector > internal/wire, internal/seal > api
    #
    # A rule binds the layer that it names and every layer below.
    depguard:
      rules:
        testnet:
          list-mode: lax
          files: ["${config-path}/{testnet,internal,peer,reliability,multicast,localstore,selector,api}/**", "!$test"]
          deny:
            - { pkg: example.com/hubless/cmd/, desc: it is a higher layer }
        daemon:
          list-mode: lax
          files: ["${config-path}/{internal,peer,reliability,multicast,localstore,selector,api}/**", "!$test"]
          deny:
            - { pkg: example.com/hubless/testnet, desc: it is a higher layer }
        peer:
          list-mode: lax
          files:
            - "${config-path}/{peer,internal,reliability,multicast,localstore,selector,api}/**"
            - "!${config-path}/internal/daemon/**"
            - "!$test"
          deny:
            - { pkg: example.com/hubless/internal/daemon, desc: it is a higher layer }
        server:
          list-mode: lax
          files:
            - "${config-path}/{internal,reliability,multicast,localstore,selector,api}/**"
            - "!${config-path}/internal/daemon/**"
            - "!$test"
          deny:
            - { pkg: example.com/hubless/peer, desc: it is a higher layer }
        reliability:
          list-mode: lax
          files: ["${config-path}/{reliability,multicast,localstore,selector,internal/wire,internal/seal,api}/**", "!$test"]
          allow: [example.com/hubless/internal/wire, example.com/hubless/internal/seal]
          deny:
            - { pkg: example.com/hubless/internal/, desc: it is a higher layer }
        multicast:
          list-mode: lax
          files: ["${config-path}/{multicast,localstore,selector,internal/wire,internal/seal,api}/**", "!$test"]
          deny:
            - { pkg: example.com/hubless/reliability, desc: it is a higher layer }
        localstore:
          list-mode: lax
          files: ["${config-path}/{localstore,selector,internal/wire,internal/seal,api}/**", "!$test"]
          deny:
            - { pkg: example.com/hubless/multicast, desc: it is a higher layer }
        selector:
          list-mode: lax
          files: ["${config-path}/{selector,internal/wire,internal/seal,api}/**", "!$test"]
          deny:
            - { pkg: example.com/hubless/localstore, desc: it is a higher layer }
        encodings:
          list-mode: lax
          files: ["${config-path}/{internal/wire,internal/seal,api}/**", "!$test"]
          deny:
            - { pkg: example.com/hubless/selector, desc: it is a higher layer }
        api:
          list-mode: lax
          files: ["${config-path}/api/**", "!$test"]
          deny:
            - { pkg: example.com/hubless/, desc: it is a higher layer }
        pebble:
          list-mode: lax
          files: ["!${config-path}/localstore/**", "!$test"]
          deny:
            - { pkg: github.com/cockroachdb/pebble, desc: only localstore uses Pebble }
