# Adds the agent to an Ubuntu or Debian image that already holds kubelet and containerd.
#
#   packer init node.pkr.hcl
#   packer build -var deb=PATH -var resource_group=GROUP -var base_image=NAME node.pkr.hcl

packer {
  required_plugins {
    azure = {
      source  = "github.com/hashicorp/azure"
      version = "~> 2"
    }
  }
}

variable "deb" {
  type        = string
  description = "The amd64 deb from `make package`"
}

variable "resource_group" {
  type        = string
  description = "Holds the base image, and receives the new one"
}

variable "base_image" {
  type        = string
  description = "A managed image with kubelet and containerd"
}

source "azure-arm" "node" {
  use_azure_cli_auth        = true
  build_resource_group_name = var.resource_group
  os_type                   = "Linux"
  vm_size                   = "Standard_D2s_v5"

  custom_managed_image_name                = var.base_image
  custom_managed_image_resource_group_name = var.resource_group
  managed_image_name                       = "${var.base_image}-agent"
  managed_image_resource_group_name        = var.resource_group
}

build {
  sources = ["source.azure-arm.node"]

  provisioner "file" {
    source      = var.deb
    destination = "/tmp/azure-node-agent.deb"
  }

  # Installing starts nothing. Leave the config and its secrets to each VM's user data.
  provisioner "shell" {
    inline = [
      "cloud-init status --wait || true",
      "sudo dpkg --install /tmp/azure-node-agent.deb",
      "agent version",
      "sudo waagent -force -deprovision+user && sync",
    ]
  }
}
