// Package admin serves a controller's admin API and status page, and has a
// client for that API.
//
// A [Handler] mounts under any prefix:
//
//	mux.Handle("/ops/", http.StripPrefix("/ops", &admin.Handler{Controller: controller}))
//
// It answers only programs on the same machine until it is given a token, or
// middleware that authenticates. A [Meter] adds measured traffic to the status.
// A [Client] has the methods of a [control.Controller], for one in another
// process.
//
// Package routing/telemetry has the Prometheus metrics.
//
// # The API
//
// Bodies are JSON, and an unknown key is an error. [Status], [control.Entry] and [PruneResult]
// describe the answers.
//
//	GET         /api/status, /api/history, /api/export
//	POST        /api/history/ID/rollback          ID may be "last"
//	PUT, DELETE /api/functions/F/weights          {"to": {"v1": 90, "v2": 10}}
//	PUT, DELETE /api/functions/F/aliases/NAME     {"to": {"v2": 100}}
//	PUT, DELETE /api/functions/F/fault            {"fault": {"abort_percent": 30, "abort_status": 503}}
//	POST        /api/functions/F/revisions/TAG/withdraw, restore
//	POST        /api/functions/F/promote          {"ref": "v2"}
//	POST        /api/functions/F/rollout/start    {"plan": {"canary": "v2", "interval": "10m"}}
//	POST        /api/functions/F/rollout/pause, resume, abort
//	POST        /api/explain                      {"url": "/function/imdb", "method": "GET", "headers": {"Cookie": ["a=1"]}}
//	POST        /api/prune                        {"function": "imdb", "keep": 5, "dry_run": true}
//	POST        /api/peer                         for peers alone
//
// The other keys of a plan, or of a request to explain or prune, are the names of the gateway's
// flags, with '_' for '-'. Further canaries go in "rivals".
//
// A change may carry "why", and a percent-encoded Fnmesh-Author header that says who makes it. It
// answers with its history entry. If a plan has "wait": true, the answer comes when the rollout
// ends, and is a 409 unless it was promoted.
//
// An error is problem+json, with its cause in "detail". A malformed change gets 400, and one that
// names nothing gets 404. A 503 means that the store or the platform failed, and the change may or
// may not have been saved.
package admin
