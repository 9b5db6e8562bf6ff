// Package watch answers a watch with the events in a caller's scope, and keeps the client right when that scope
// changes.
//
// Ann watches pods in all namespaces. The proxy reads the pod events of the whole cluster, and passes on those of her
// namespaces. When a namespace leaves her tenant, she gets a DELETED for each pod in it. When she gains one, she gets
// an ADDED for each pod that it has. Her informer stays right with no new list.
//
// # States
//
// One goroutine serves each client, in a filteredWatch. It goes through these states:
//
//	starting   It brings the client to a resourceVersion: by a list, or by checking the version
//	           that the client resumes from. See start.go.
//	following  It reads events from a subscription, and sends what each means for this client.
//	           See follow.go and deliver.go.
//	rescoping  The scope has changed. It takes back what is lost, sends what is gained, and
//	           goes back to following. See rescope.go.
//	closing    The replica is shutting down. It follows for a few more seconds, until it has
//	           a bookmark from which another replica can resume. See follow.go.
//
// From any state the watch can end. If the client cannot be kept right, the last event is a 410, so that the client
// lists again. Another error that has a Status is sent as an event too. At a timeout or a broken connection the watch
// just closes, and the client resumes. A watch of an aggregated API whose resourceVersions are no numbers has a simpler
// form of following, and ends where others would rescope. See opaque.go.
//
// The events come from a cache, which is one watch of the API server. Clients of one collection in one format share
// a cache. A client gets its own if it has a field selector that only the API server can apply, or if what it holds
// can no longer be listed. When a cache's watch times out, its clients move to a new cache. See cache.go and caches.go.
//
// # Invariants
//
//  1. Between two events, the client holds exactly the objects in filteredWatch.scope, as they stood at
//     filteredWatch.version. The exception is a newly gained object that was last written after that version.
//     The client gets such an object when the watch reaches the event of that write.
//  2. An object is sent only if the caller's rights showed it less than recheck.Period ago. A DELETED that takes back
//     a lost object repeats a version that the client was sent before, so it needs no right.
//  3. No version of an object is sent unless it was current at some time at which the caller had a right to it.
//     A right that is taken and given back while the watch is busy counts as never taken, unless its namespace was
//     another tenant's in between.
//  4. A cache never waits for a client. A client that falls behind is dropped from the cache, and subscribes again.
//
// model_test.go checks the first three against random histories.
//
// # Clocks
//
// Two clocks tell what has changed, and each answers its own questions.
//
// The resourceVersion orders writes. It answers "which events has the client had?" (filteredWatch.version), "was this
// version still there when the caller gained it?" (gain), and "did the namespace have this tenant then?"
// (tenancy's AttachedVersion). It is the same on every replica.
//
// The time of day orders changes of access, since many of those leave no resourceVersion: a binding is deleted, a token
// is revoked, or an outside authorizer changes its mind. It answers "when may the scope last have been different?"
// (decision.Scope's LastChanged), and "is it time to decide again?" (recheck.Schedule). It holds on one replica only.
//
// Only a watch that resumes must compare the two, to ask "was this resourceVersion served after that change?".
// Package history answers that, and nothing here does.
package watch
