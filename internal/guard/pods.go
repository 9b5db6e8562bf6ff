package guard

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/apis/v1beta2"
)

// The chart's policies refuse pods and Services by what their namespace's annotations say. This file has the same rules
// for `tenantgate check`, which applies them to what is running already.

// controlPlaneTaints matches the keys by which Kubernetes and its distributions keep pods off the control plane,
// and the empty key, with which a toleration matches every taint.
var controlPlaneTaints = regexp.MustCompile(
	`^(|CriticalAddonsOnly|node-role\.kubernetes\.io/(control-plane|controlplane|master|etcd))$`)

// PoolOf returns the labels of the nodes that a namespace's pods must run on. It is empty if they may run anywhere.
func PoolOf(namespace *corev1.Namespace) (labels.Set, error) {
	return labels.ConvertSelectorToLabelsMap(strings.TrimSpace(namespace.Annotations[nodeSelectorAnnotation]))
}

// ValidatePod returns the reasons for which a pod could not be created in a tenant's namespace. A selector that only
// lacks the pool is no reason, since admission adds it.
func ValidatePod(pod *corev1.PodSpec, namespace *corev1.Namespace) (reasons []string) {
	tolerates := func(matches func(corev1.Toleration) bool) bool { return slices.ContainsFunc(pod.Tolerations, matches) }
	pool, _ := PoolOf(namespace)
	if labels.Conflicts(pool, pod.NodeSelector) {
		reasons = append(reasons, fmt.Sprintf("its nodeSelector contradicts the tenant's pool, %s", pool))
	}
	if len(pool) == 0 && pod.NodeName != "" {
		reasons = append(reasons, "it sets nodeName, and the tenant has no pool")
	}
	if len(pool) == 0 && tolerates(func(t corev1.Toleration) bool { return controlPlaneTaints.MatchString(t.Key) }) {
		reasons = append(reasons, "it tolerates all taints or those of the control plane, and the tenant has no pool")
	}
	ignoresTaints := pod.NodeName != "" || tolerates(func(t corev1.Toleration) bool { return t.Key == "" })
	if ignoresTaints && namespace.Annotations[othersNodesAnnotation] != "" {
		reasons = append(reasons,
			"it sets nodeName or tolerates all taints, and the pool has another tenant's dedicated nodes")
	}
	own := Toleration(namespace.Labels[apis.TenantLabel])
	isAnothers := func(t corev1.Toleration) bool {
		return t.Key == own.Key && (t.Value != own.Value || cmp.Or(t.Operator, own.Operator) != own.Operator)
	}
	if tolerates(isAnothers) {
		reasons = append(reasons, "it tolerates another tenant's dedicated nodes")
	}
	if strings.HasPrefix(pod.PriorityClassName, "system-") {
		reasons = append(reasons, "it has the priority class "+pod.PriorityClassName)
	}
	return reasons
}

// Toleration returns the toleration for a tenant's dedicated nodes, which holds for every effect.
func Toleration(tenant string) corev1.Toleration {
	return corev1.Toleration{Key: apis.DedicatedTaint, Operator: corev1.TolerationOpEqual, Value: tenant}
}

// ValidateService returns the reasons for which a Service could not be created in a tenant's namespace.
func ValidateService(service *corev1.ServiceSpec, tenant *v1beta2.TenantSpec) (reasons []string) {
	ranges, _ := ExternalIPs(tenant)
	for _, text := range service.ExternalIPs {
		address, _ := netip.ParseAddr(text)
		if !slices.ContainsFunc(ranges, func(allowed netip.Prefix) bool { return allowed.Contains(address) }) {
			reasons = append(reasons, "spec.serviceOptions.externalIPs.allowed does not list its address "+text)
		}
	}
	return reasons
}

// ExternalIPs returns the ranges that a tenant's Services may take addresses from, and the entries that are no range or
// address.
func ExternalIPs(spec *v1beta2.TenantSpec) (ranges []netip.Prefix, invalid []string) {
	for _, entry := range spec.ServiceOptions.ExternalIPs.Allowed {
		text := strings.TrimSpace(entry)
		prefix, err := netip.ParsePrefix(text)
		if address, addressErr := netip.ParseAddr(text); addressErr == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil || prefix.Addr().Is4In6() {
			invalid = append(invalid, entry)
			continue
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges, invalid
}
