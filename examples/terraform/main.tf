# A pool of workers that join as their managed identity. README.md has the order of the steps.

terraform {
  required_version = ">= 1.5"
  required_providers {
    azurerm  = { source = "hashicorp/azurerm", version = "~> 4.0" }
    external = { source = "hashicorp/external", version = "~> 2.3" }
  }
}

# The subscription comes from ARM_SUBSCRIPTION_ID.
provider "azurerm" {
  features {
    virtual_machine_scale_set {
      # Otherwise the provider reimages every VM to give it new user data. The daemon needs no restart for that.
      reimage_on_manual_upgrade = false
    }
  }
}

data "azurerm_resource_group" "cluster" {
  name = var.resource_group
}

resource "azurerm_user_assigned_identity" "pool" {
  name                = var.pool
  resource_group_name = data.azurerm_resource_group.cluster.name
  location            = data.azurerm_resource_group.cluster.location
}

resource "azurerm_subnet" "pool" {
  name                            = var.pool
  resource_group_name             = data.azurerm_resource_group.cluster.name
  virtual_network_name            = var.virtual_network
  address_prefixes                = [var.address_prefix]
  default_outbound_access_enabled = false
}

# The VMs have no public address or load balancer, so this is their way to registries.
resource "azurerm_nat_gateway" "pool" {
  name                = var.pool
  resource_group_name = data.azurerm_resource_group.cluster.name
  location            = data.azurerm_resource_group.cluster.location
}

resource "azurerm_public_ip" "outbound" {
  name                = "${var.pool}-outbound"
  resource_group_name = data.azurerm_resource_group.cluster.name
  location            = data.azurerm_resource_group.cluster.location
  allocation_method   = "Static"
  sku                 = "Standard"
}

resource "azurerm_nat_gateway_public_ip_association" "outbound" {
  nat_gateway_id       = azurerm_nat_gateway.pool.id
  public_ip_address_id = azurerm_public_ip.outbound.id
}

resource "azurerm_subnet_nat_gateway_association" "pool" {
  subnet_id      = azurerm_subnet.pool.id
  nat_gateway_id = azurerm_nat_gateway.pool.id
}

# A config that is invalid, too large or holds a secret fails the plan.
data "external" "user_data" {
  program = ["agent", "config", "user-data", "--config", var.config, "--base64", "--output", "json"]
}

resource "azurerm_linux_virtual_machine_scale_set" "pool" {
  name                = var.pool
  resource_group_name = data.azurerm_resource_group.cluster.name
  location            = data.azurerm_resource_group.cluster.location
  sku                 = var.size
  instances           = var.instances
  source_image_id     = var.image_id
  user_data           = data.external.user_data.result.userData
  admin_username      = "azureuser"

  # Azure would start spare VMs and delete them. One that had joined would leave a dead Node.
  overprovision = false

  admin_ssh_key {
    username   = "azureuser"
    public_key = var.ssh_public_key
  }

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.pool.id]
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Premium_LRS"
  }

  network_interface {
    name    = var.pool
    primary = true
    # For pod networks that route pods' own addresses through the node.
    enable_ip_forwarding = true

    ip_configuration {
      name      = "primary"
      primary   = true
      subnet_id = azurerm_subnet.pool.id
    }
  }

  # The daemon drains a node in this time before a scale-in deletes it.
  termination_notification {
    enabled = true
    timeout = "PT10M"
  }

  # With managed boot diagnostics, the portal shows what the agent writes to the serial console.
  boot_diagnostics {}

  depends_on = [azurerm_nat_gateway_public_ip_association.outbound, azurerm_subnet_nat_gateway_association.pool]

  lifecycle {
    # An autoscaler owns the size, and Azure's cloud controller adds load balancers' pools to the NIC.
    ignore_changes = [instances, network_interface[0].ip_configuration[0].load_balancer_backend_address_pool_ids]
  }
}

output "tenant" {
  value = azurerm_user_assigned_identity.pool.tenant_id
}

output "object_id" {
  value = azurerm_user_assigned_identity.pool.principal_id
}

output "revision" {
  description = "What each Node's annotation azure-node-agent/revision says once it has this config."
  value       = data.external.user_data.result.revision
}
