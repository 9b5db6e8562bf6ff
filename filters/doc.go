// Package filters holds the steps that a request passes on its way to the API server. Package proxy puts them in order.
//
// Each is a function WithX(next, deps) that returns an http.Handler, as in k8s.io/apiserver. A filter answers
// a request itself, or hands it on with one more fact in its context:
//
//	WithRequestInfo     what is asked for (request.RequestInfoFrom), and from which address
//	WithAuthentication  who asks (request.UserFrom)
//	WithImpersonation   whom the request is for, and how the API server will be told
//	WithDecision        what to do: forward it, filter it, guard it or refuse it
//
// The filters after the decision each carry out one kind of it, and pass the rest on. The last hop sends what is left
// through [Cluster.RoundTrip], which refuses any request that was not decided to be forwarded. So a chain that lacks
// WithFilteredReads or WithNodeGuard refuses their requests. One that lacks WithStreamRechecks lets a forwarded stream
// outlast its caller's right, as the API server does.
//
// The first filters need no cluster, and can stand in front of any handler.
package filters
