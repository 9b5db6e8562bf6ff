package installcheck

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantgate/tenantgate/internal/apis"
	"github.com/tenantgate/tenantgate/internal/companion/hosts"
	"github.com/tenantgate/tenantgate/internal/guard"
)

// This file names the objects that exist, and that their Tenant's rules would not admit again.

var restrictedResources = []schema.GroupVersionResource{
	{Version: "v1", Resource: "persistentvolumeclaims"},
	{Version: "v1", Resource: "services"},
	{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"},
	{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gateways"},
	{Group: "resource.k8s.io", Version: "v1", Resource: "resourceclaims"},
	{Group: "resource.k8s.io", Version: "v1", Resource: "resourceclaimtemplates"},
}

// restrictedObjects checks the objects other than pods, and charges claims and Services to the quotas.
func (c *checker) restrictedObjects(ctx context.Context) {
	var ingresses []*networkingv1.Ingress
	for _, resource := range restrictedResources {
		c.eachObject(ctx, resource, func(object *unstructured.Unstructured) error {
			if object.GetKind() == "Ingress" {
				ingress, err := apis.Decode[networkingv1.Ingress](object)
				if err != nil {
					return err
				}
				ingresses = append(ingresses, ingress)
			}
			return c.restrictedObject(object)
		})
	}
	for i, refusal := range hosts.ValidateAll(c.snapshot, ingresses) {
		if refusal != nil {
			c.report.At("Ingress", ingresses[i].Namespace+"/"+ingresses[i].Name).Child("spec.rules").Find(
				"it stays, but a new one like it would be refused: %v", refusal)
		}
	}
}

func (c *checker) restrictedObject(object *unstructured.Unstructured) error {
	tenant := c.snapshot.TenantOf(object.GetNamespace())
	if tenant == nil {
		return nil
	}
	reasons := guard.ValidateRestrictions(c.snapshot, tenant, object)
	switch object.GetKind() {
	case "PersistentVolumeClaim":
		claim, err := apis.Decode[corev1.PersistentVolumeClaim](object)
		if err != nil {
			return err
		}
		c.charge(claim.Namespace, usageOfClaim(claim))
		reasons = append(reasons, claimOutsideLimits(tenant, claim)...)
	case "Service":
		service, err := apis.Decode[corev1.Service](object)
		if err != nil {
			return err
		}
		c.charge(service.Namespace, usageOfService(service))
		reasons = append(reasons, guard.ValidateService(&service.Spec, &tenant.Spec)...)
	}
	if len(reasons) > 0 {
		c.report.About(object).Child("spec").Find(
			"it stays, but a new one like it would be refused: %s. Change it, or the Tenant", strings.Join(reasons, "; "))
	}
	return nil
}
