package proxy

// What a request may come to hold in memory if its client stops reading, in bytes. The benchmark's
// "a tenant at its limits" checks these.
const (
	// A short request has a connection to the API server and room for the start of a list.
	requestCost = 512 << 10
	// A stream has its goroutines, the API server's window and a backlog of events.
	streamCost = 192 << 10
	// uploadWindow is how much of a body net/http takes in before we read it.
	uploadWindow = 1 << 20

	perHeaderLine, perHeaderByte = 256, 4
	// A selector of many short terms is this much larger once parsed.
	perQueryByte = 64
	// A body that we read is also echoed, decoded and encoded again.
	perBodyByte  = 8
	perNamespace = 256
)

// costOf is what can be told before a request starts. Objects are charged as they come.
func costOf(x *exchange) int64 {
	lines, size := headerSize(x.Request)
	cost := lines*perHeaderLine + size*perHeaderByte + int64(len(x.URL.RawQuery))*perQueryByte
	if x.ContentLength < 0 || x.ContentLength > 0 && x.isUpload() {
		cost += uploadWindow
	} else {
		cost += x.ContentLength * perBodyByte
	}
	if x.isStream() {
		return cost + streamCost
	}
	return cost + requestCost
}

// unstatedBodyCost is what is still to pay for each byte of the body.
func unstatedBodyCost(x *exchange) int64 {
	if x.ContentLength < 0 {
		return perBodyByte
	}
	return 0
}
