version: "2"
run:
  build-tags: [slow]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nilerr, unconvert, usetesting, wastedassign]
  settings:
    # The layers of docs/architecture.md, from the top. Each rule forbids one layer to all that lie below it.
    # Tests, and packages named *test that support them, may import anything.
    depguard:
      rules:
        testkit:
          files: ["$all", "!$test", "!${base-path}/internal/testkit/**", "!**/*test/*.go", "!${base-path}/bench/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/testkit, desc: only tests and benchmarks may import testkit}]
        app:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/app/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/app, desc: only the layers above app may import it}]
        wire:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/{app,wire}/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/wire, desc: only the layers above wire may import it}]
        config:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/{app,wire,config}/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/config, desc: only the layers above config may import it}]
        memory:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/{app,wire,config,memory}/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/memory, desc: only the layers above memory may import it}]
        rollout:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/{app,wire,config,memory,rollout}/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/rollout, desc: only the layers above rollout may import it}]
        hooks:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/{app,wire,config,memory,rollout,hooks}/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/hooks, desc: only the layers above hooks may import it}]
        web:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/{app,wire,config,memory,rollout,hooks,web}/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/web, desc: only the layers above web may import it}]
        inference:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/{app,wire,config,memory,rollout,hooks,web,inference}/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/inference, desc: only the layers above inference may import it}]
        data:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/{app,wire,config,memory,rollout,hooks,web,inference,data}/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/data, desc: only the layers above data may import it}]
        runfolder:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/{bench,cmd,internal/testkit}/**", "!${base-path}/internal/{app,wire,config,memory,rollout,hooks,web,inference,data,runfolder}/**"]
          deny: [{pkg: github.com/memroll/memroll/internal/runfolder, desc: only the layers above runfolder may import it}]
        platform:
          list-mode: lax
          files: ["${base-path}/internal/platform/**", "!$test"]
          deny: [{pkg: github.com/memroll/memroll, desc: platform imports nothing else of ours}]
          allow: [github.com/memroll/memroll/internal/platform]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
