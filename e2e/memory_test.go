package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

func TestWhoeverHoldsTheMostIsShed(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--memory-limit-bytes=150000000")
	ann, ben := w.ann.via(proxy), w.ben.via(proxy)
	w.configMap("@b-1/c")
	watch, upload := ben.watch(configMaps+"?watch=1").patiently(), ben.stall("{")
	watch.expect("ADDED @b-1/c")

	// Within her caps, these would hold twice the limit.
	var uploads []<-chan int
	ended := func() bool {
		return slices.ContainsFunc(uploads, func(codes <-chan int) bool { return len(codes) > 0 })
	}
	for body := strings.Repeat(" ", 2_000_000); len(uploads) < 150 && !ended(); {
		uploads = append(uploads, ann.stall(body))
	}
	becomes(t, patience, "one of hers has ended", ended, true)
	for _, codes := range uploads {
		if len(codes) > 0 {
			equal(t, "its status", <-codes, 429)
		}
	}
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
	equal(t, "with the chart's 2 GiB, in MiB", int(w.site.proxy.Metric(goal))>>20, 1638)
	equal(t, "with another limit", w.site.replica(t, "--memory-limit-bytes=1000000000").Metric(goal), 800_000_000)
}
