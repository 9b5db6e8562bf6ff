package e2e

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestWhoeverHoldsTheMostIsShed(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--memory-limit-bytes=150000000")
	ann, ben := w.ann.via(proxy).http1(), w.ben.via(proxy)
	w.configMap("@b-1/c")
	watch, upload := ben.watch(configMaps+"?watch=1").patiently(), ben.stall("{")
	watch.expect("ADDED @b-1/c")

	// Within her caps, these would hold twice the limit. All are let in before any has sent much.
	rest, send := make([]*io.PipeWriter, 150), sync.WaitGroup{}
	var shed atomic.Int32
	for i := range rest {
		var body io.Reader
		body, rest[i] = io.Pipe()
		defer rest[i].Close()
		go func() {
			if response, err := ann.client.Post(proxy.URL+namespaces, "application/json", body); err == nil {
				if _ = response.Body.Close(); response.StatusCode == http.StatusServiceUnavailable {
					shed.Add(1)
				}
			}
		}()
	}
	becomes(t, patience, "requests in flight", openRequests(proxy, "short"), 151)
	for _, body := range rest {
		send.Go(func() { _, _ = body.Write(make([]byte, 2_000_000)) })
	}
	becomes(t, patience, "some of hers have been ended", func() bool { return shed.Load() > 0 }, true)
	contains(t, w.short(proxy.Log()), `tenantgate is short of memory, and takes no more from user \"@ann\"`)
	ben.comesToSee(patience, nodes, "@n-b")
	w.admin.label(namespaces+"/@b-1/configmaps/c", "a: b").succeeds()
	watch.expect("MODIFIED @b-1/c")
	equal(t, "his uploads that have ended", len(upload), 0)
}

func TestDeepYAMLIsRefused(t *testing.T) {
	w := newWorld(t)
	widgets := w.customKind("Widget", "Namespaced")
	w.apply(`{kind: ClusterRole, metadata: {name: "@widgets"}, rules: [{apiGroups: ["@.example.com"], resources: [widgets], verbs: [list]}]}`)
	w.bind("@a-1", "@widgets", "@ann")
	for name, depth := range map[string]int{"flat": 1, "deep": 500} {
		w.admin.do(http.MethodPost, "/apis/@.example.com/v1/namespaces/@a-1/widgets", `{"apiVersion":"@.example.com/v1","kind":"Widget","metadata":{"name":"`+name+
			`"},"spec":`+strings.Repeat("[", depth)+strings.Repeat("0,", 50_000)+"0"+strings.Repeat("]", depth)+"}").succeeds()
	}
	const named = "?fieldSelector=metadata.name%3D"
	becomes(t, patience, "as JSON", func() int { return w.ann.get(widgets + named + "deep").code }, 200)
	w.ann.get(widgets+named+"flat", "Accept: application/yaml").succeeds()
	refusal := w.ann.get(widgets+named+"deep", "Accept: application/yaml")
	contains(t, refusal.body, "code: 413", "nested too deeply")
}

func TestTheCollectorStaysUnderTheContainersLimit(t *testing.T) {
	w := newWorld(t)
	const goal = "go_gc_gomemlimit_bytes"
	equal(t, "with the chart's 1 GiB, in MiB", int(w.site.proxy.Metric(goal))>>20, 819)
	equal(t, "with another limit", w.site.replica(t, "--memory-limit-bytes=1000000000").Metric(goal), 800_000_000)
}
