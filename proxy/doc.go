// Package proxy is tenantgate as an http.Handler: an authenticating reverse proxy for a Kubernetes API server,
// which shows each tenant their part of the cluster.
//
// [New] builds it, [Proxy.Run] keeps it up to date, and any http.Server serves it. It needs the rights that
// the chart gives the service account tenantgate.
//
// The security model:
//
//   - A request reaches the API server only through a decision, whose zero value refuses.
//   - What the proxy does not grant goes upstream with the caller's own rights: their token over a transport
//     that holds no credential of ours, or else their impersonated identity.
//   - What it grants goes upstream under the caller's name, with a reserved group that holds the right. A write
//     keeps the caller's groups, for admission, and a read keeps only a service account's. The proxy composes such
//     a request from the parsed verb, resource and name. Of the client's headers, only its user agent, audit ID and
//     media types go with it. A watch that many clients share goes as a user that is reserved too.
//   - No identity may arrive with a reserved group.
//   - Every object that comes back under a grant is tested against the caller's scope before it is passed on,
//     except in a list of namespaces or nodes for which our selector says exactly that scope.
//
// docs/security.md states the limits of this, and docs/architecture.md follows a request through the code.
package proxy
