package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// settle is longer than a replica takes to learn of a change, and to know that the others have.
const settle = 4 * time.Second

func (c client) list(ctx context.Context, path string) (list metav1.PartialObjectMetadataList, err error) {
	answer, err := c.open(ctx, http.MethodGet, path, "")
	if err != nil {
		return list, err
	}
	defer answer.Close()
	return list, json.NewDecoder(answer).Decode(&list)
}

// firstList counts the calls for a kind that has three objects in the cluster, and that nobody has listed yet.
func (b *bench) firstList(ctx context.Context) (string, error) {
	admin := b.direct(b.adminToken())
	for _, namespace := range []string{"t0-0", "wide-" + fmt.Sprint(b.scale*baseTenants*namespacesEach), "t1-0"} {
		if err := admin.do(ctx, http.MethodPost, "/apis/policy/v1/namespaces/"+namespace+"/poddisruptionbudgets",
			`{"metadata":{"name":"one"}}`); err != nil {
			return "", err
		}
	}
	owner := b.through(b.owner("wide"))
	before := b.upstreamRequests()
	list, err := owner.list(ctx, "/apis/policy/v1/poddisruptionbudgets")
	return fmt.Sprintf("%.0f calls, the TokenReview included, for %d object in %d namespaces", b.upstreamRequests()-before,
		len(list.Items), wideNamespaces), err
}

// pages compares what the proxy reads for the pages of a union of two unlike selectors with the size of the whole list.
func (b *bench) pages(ctx context.Context) (string, error) {
	admin := b.direct(b.adminToken())
	for _, half := range []string{"even", "odd"} {
		if err := admin.do(ctx, http.MethodPost, tenantsPath,
			tenantManifest(half, "halves", fmt.Sprintf(`%q:"true"`, half))); err != nil {
			return "", err
		}
	}
	time.Sleep(settle)
	owner := b.through(b.owner("halves"))
	read := bytesReadBy(b.proxy.Process)
	size, err := owner.copy(ctx, io.Discard, http.MethodGet, nodes, "")
	if err != nil {
		return "", err
	}
	before := read()
	count := 0
	for token := ""; ; {
		page, err := owner.list(ctx, nodes+"?limit=10&continue="+url.QueryEscape(token))
		if err != nil {
			return "", err
		}
		count += len(page.Items)
		token = page.Continue
		if token == "" {
			break
		}
	}
	return fmt.Sprintf("%d nodes in pages of 10 took %.1f times the list's bytes from upstream", count,
		(read()-before)/float64(size)), nil
}

// resumedWatch has another tenant bind the owner for a moment, and the owner's tenant gain an empty namespace.
func (b *bench) resumedWatch(ctx context.Context) (string, error) {
	const bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/t4-0/rolebindings"
	admin := b.direct(b.adminToken())
	result := ""
	for _, row := range []struct {
		name, tenant, path string
		change             func() error
	}{
		{"nodes, after another tenant's RoleBinding", "t3", nodes, func() error {
			const binding = `{"metadata":{"name":"brief"},"roleRef":{"kind":"ClusterRole","name":"view"},"subjects":[{"kind":"Group","name":"t3"}]}`
			return errors.Join(admin.do(ctx, http.MethodPost, bindings, binding),
				admin.do(ctx, http.MethodDelete, bindings+"/brief", ""))
		}},
		{"pods with -A, after a new namespace", "t5", pods, func() error {
			return admin.do(ctx, http.MethodPost, "/api/v1/namespaces", namespaceManifest("t5-new", "t5"))
		}},
	} {
		owner := b.through(b.owner(row.tenant))
		list, err := owner.list(ctx, row.path)
		if err = errors.Join(err, row.change()); err != nil {
			return "", err
		}
		time.Sleep(settle)
		var events strings.Builder
		if _, err := owner.copy(ctx, &events, http.MethodGet,
			row.path+"?watch=1&timeoutSeconds=1&resourceVersion="+list.ResourceVersion, ""); err != nil {
			return "", err
		}
		result += fmt.Sprintf("\n%s: %s", row.name, cmp.Or(events.String(), "resumes"))
	}
	return result, nil
}
