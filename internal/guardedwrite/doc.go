// Package guardedwrite makes a write only if a guard accepts its outcome.
//
// A guard never judges the text of a patch, since there are too many ways to say the same thing. Ann's kubectl label
// of a node goes through these steps, and so does the removal of a finalizer in a namespace that is being deleted:
//
//  1. Read the object.
//  2. Send the caller's request as a dry run, so that the API server works out the resulting object.
//  3. Authenticate and decide again, since the caller may have lost access while the write waited.
//  4. Have package guard compare the object with the result. A change to a protected key is refused, or with
//     Writer.Strip taken out of the result.
//  5. Write the accepted result, on the condition that the object is still the one that was read. A server-side apply
//     must stay an apply, so its configuration is tried a second time and then sent as it was tried.
//
// A node write is passed on unguarded if tenancy does not grant it and the caller is no tenant user.
//
// If the object has changed in between, the steps start over. Steps 1 to 3 and 5 are in attempt.go.
// The files node*.go and finalizers.go have what differs between the two guards.
package guardedwrite
