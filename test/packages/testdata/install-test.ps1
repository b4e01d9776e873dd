# Runs install.ps1 on real folders. What only Windows has is replaced: accounts, ACLs and services.
param([string]$Source, [string]$Work)
. "$Source/install.ps1"

$script:Status = $null
$script:Planted = ''
function Test-Administrator { $true }
function Get-TrustedOwner { $Administrators }
function Get-Owner($Path) { if ($Path -eq $script:Planted) { 'S-1-5-21-1001' } else { $Administrators } }
function Set-AdministratorsOnly($Path) { Write-Host "restrict $Path" }
function Get-Service { if ($script:Status) { [pscustomobject]@{ Status = $script:Status } } }
function New-Service($Name, $BinaryPathName, $StartupType, $Description) { $script:Status = 'Stopped'; Write-Host "create $Name $StartupType $BinaryPathName" }
function Get-CimInstance { 'service' }
function Invoke-CimMethod($MethodName, $Arguments) { Write-Host "change $($Arguments.PathName)"; [pscustomobject]@{ ReturnValue = 0 } }
function Restart-Service($Name) { Write-Host "restart $Name" }
function sc.exe { Write-Host "sc $args"; $global:LASTEXITCODE = 0 }

function Install([string]$Title) {
    "== $Title"
    try { Install-Agent $Source "$Work/program [1]" "$Work/data" } catch { "refused: $_" }
}

Install 'first'
$script:Status = 'Running'
Install 'again, running'
Set-Content "$Source/agent.exe" 'second'
function Remove-Item { }
Install 'upgrade, running'
Install 'again, the old program still in use'
Microsoft.PowerShell.Management\Remove-Item Function:Remove-Item
$script:Status = 'Stopped'
Set-Content "$Source/agent.exe" 'third'
Install 'upgrade, stopped'
Set-Content "$Work/data/config.yaml" ''
$script:Planted = "$Work/data/config.yaml"
Install 'a config of another user'
'== installed'
(Get-ChildItem -LiteralPath "$Work/program [1]" -Name) -join ' '
Get-Content -LiteralPath "$Work/program [1]/agent.exe"
