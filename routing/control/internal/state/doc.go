// Package state is the saved document and its transitions: overrides, rollouts and their
// history, and what they amount to over a configuration. It reads no clock, does no I/O and
// holds no router. Package control gives most of its types their public names.
//
// The document is JSON. Its "functions" hold each function's "overrides" and latest "rollout".
// Its "history" is oldest first, and ends at "last_id". An unknown key is refused, so any addition
// raises the "format".
//
// Format 3 marks the entries that the controller made itself as "automatic", keeps what the gates
// found, and gives a function a "watch", a second "look", the "deploys" that a policy has seen, the
// "sides" of past releases, and when revisions last "served". The look holds hashes of sticky keys,
// and "notified" says how far each receiver has got, by a hash of its URL. A watch that later
// rollouts overlap also has the rollout that it is "of", and its "ways" back.
package state
