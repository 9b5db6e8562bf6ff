package proxy

import "net/http"

// What a request may come to hold in memory if its client stops reading, in bytes. The benchmark's
// "a tenant at its limits" fails if they let the proxy pass the chart's limit.
const (
	// A short request has a connection to the API server and room for the start of a list.
	requestCost = 512 << 10
	// A stream has its goroutines, the API server's window and a backlog of events.
	streamCost = 192 << 10
	// uploadWindow is how much of a body net/http takes in before we read it.
	uploadWindow = 1 << 20

	perHeaderLine, perHeaderByte = 256, 4
	// A selector of many short terms is this much larger once parsed.
	perURLByte = 64
	// A body that we read grows by doubling, and is copied.
	perBodyByte  = 4
	perNamespace = 256
)

// costOf is what can be told before a request starts. Objects are charged as they come.
func costOf(x *exchange) int64 {
	cost := headerCost(x.Header) + int64(len(x.RequestURI))*perURLByte
	if x.ContentLength < 0 {
		cost += uploadWindow
	} else {
		cost += min(x.ContentLength, uploadWindow)
	}
	if x.isStream() {
		return cost + streamCost
	}
	return cost + requestCost
}

func headerCost(header http.Header) int64 {
	lines, size := headerSize(header)
	return lines*perHeaderLine + size*perHeaderByte
}
