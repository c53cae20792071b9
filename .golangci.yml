version: "2"
linters:
  default: standard
  enable: [errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, wastedassign]
  settings:
    misspell:
      mode: restricted
  exclusions:
    presets: [std-error-handling]
    rules:
      # A handler's context follows its receiver, and tests take *testing.T first.
      - linters: [revive]
        text: context-as-argument
formatters:
  enable: [gofmt, goimports]
