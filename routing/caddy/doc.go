// Package caddy adds fnmesh to the Caddy web server:
//
//	xcaddy build --with github.com/fnmesh/fnmesh/routing/caddy
//
// It has no Go API. docs/embedding.md has a whole Caddyfile.
//
// # The global option
//
//	fnmesh {
//		file PATH...  # files or folders, which are watched; may be repeated
//		state PATH    # default: fnmesh/state.json in Caddy's data folder
//		function NAME {
//			revision TAG [URL...] [{ ... }]
//			rule { ... }
//		}
//		notify { ... }
//	}
//
// Any other key, at any depth, is that of the native file. Several values are a list, a block
// is a mapping, and a key alone is true.
//
// # Directives
//
//	fnmesh [MATCHER] FUNCTION {
//		key TEXT
//		attribute NAME TEXT
//	}
//
// This is the public entrance. FUNCTION is NAME or NAME-REF. It and each TEXT may hold
// placeholders, and a key or attribute that comes out empty is left out. A request that comes
// before its TLS handshake ends may be a replay, so the function gets "Early-Data: 1" (RFC 8470).
//
//	fnmesh_mesh [MATCHER] [RANGE...]
//
// This is the entrance for functions, which reaches private ones and does not authenticate. It
// answers only clients in the ranges, which by default are the private and loopback ones.
//
//	fnmesh_admin [MATCHER]
//
// This is the status page and the admin API. It needs $FNMESH_ADMIN_TOKEN from each client or, if
// that is not set, answers only those on Caddy's machine.
//
// # JSON
//
// The app "fnmesh" has "files", "state" and "config", which is a native document. The handler
// "fnmesh" has "entrance" ("public", "mesh" or "admin"), "function", "key", "attributes" and "ranges".
package caddy
