#Requires -Version 5.1
<#
.SYNOPSIS
Installs or upgrades azure-node-agent from the folder that holds this script.

.DESCRIPTION
Copies the agent to C:\Program Files\azure-node-agent, keeps ordinary users out of
C:\ProgramData\azure-node-agent, and registers the service azure-node-agent for the next boot.
A service that was running is started again; one that was disabled stays so. Kubelet is not touched.

.EXAMPLE
powershell -NoProfile -ExecutionPolicy Bypass -File install.ps1
#>
[CmdletBinding()]
param()

Set-StrictMode -Version Latest
$ErrorActionPreference = 'Stop'

$Name = 'azure-node-agent'
# By SID, because their names differ by the system's language.
$LocalSystem = 'S-1-5-18'
$Administrators = 'S-1-5-32-544'

function Test-Administrator {
    $user = [Security.Principal.WindowsPrincipal][Security.Principal.WindowsIdentity]::GetCurrent()
    $user.IsInRole([Security.Principal.WindowsBuiltInRole]::Administrator)
}

function Get-TrustedOwner {
    $LocalSystem, $Administrators, [Security.Principal.WindowsIdentity]::GetCurrent().User.Value
}

function Get-Owner([string]$Path) {
    (Get-Acl -LiteralPath $Path).GetOwner([Security.Principal.SecurityIdentifier]).Value
}

function Set-AdministratorsOnly([string]$Path) {
    $acl = New-Object Security.AccessControl.DirectorySecurity
    $acl.SetSecurityDescriptorSddlForm('O:BAG:BAD:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)')
    Set-Acl -LiteralPath $Path -AclObject $acl
}

# Any user may create files under ProgramData, and the agent runs its config's hooks as SYSTEM.
function Assert-Trusted($Item) {
    if ($Item.Attributes -band [IO.FileAttributes]::ReparsePoint) {
        throw "$($Item.FullName) is a link, which another user may have put there. Remove it and run this script again."
    }
    if ((Get-Owner $Item.FullName) -notin (Get-TrustedOwner)) {
        throw "$($Item.FullName) belongs to another user. Remove it, or check it and run: takeown /A /F `"$($Item.FullName)`""
    }
}

# The content is checked once the folder is closed, so that nothing can be added in between.
function Protect-Folder([string]$Path) {
    [void][IO.Directory]::CreateDirectory($Path)
    Assert-Trusted (Get-Item -LiteralPath $Path -Force)
    Set-AdministratorsOnly $Path
    Get-ChildItem -LiteralPath $Path -Recurse -Force | ForEach-Object { Assert-Trusted $_ }
}

function Test-SameContent([string]$Path, [string]$Other) {
    (Test-Path -LiteralPath $Other) -and (Get-FileHash -LiteralPath $Path).Hash -eq (Get-FileHash -LiteralPath $Other).Hash
}

# Windows lets a running program be renamed, though not overwritten or deleted.
function Install-File([string]$From, [string]$To) {
    if (Test-SameContent $From $To) { return }
    Copy-Item -LiteralPath $From -Destination "$To.new" -Force
    $old = "$To.$([guid]::NewGuid().ToString('N')).old"
    if (Test-Path -LiteralPath $To) { Move-Item -LiteralPath $To -Destination $old }
    try {
        Move-Item -LiteralPath "$To.new" -Destination $To
    } catch {
        if (Test-Path -LiteralPath $old) { Move-Item -LiteralPath $old -Destination $To }
        throw
    }
}

function Invoke-ServiceControl {
    $said = & sc.exe @args
    if ($LASTEXITCODE -ne 0) { throw "sc.exe $args failed: $said" }
}

function Register-Daemon([string]$Program) {
    $command = "`"$Program`" daemon"
    if (Get-Service -Name $Name -ErrorAction SilentlyContinue) {
        # Not with sc.exe: Windows PowerShell drops the quotes inside a program's argument.
        $result = Get-CimInstance Win32_Service -Filter "Name='$Name'" | Invoke-CimMethod -MethodName Change -Arguments @{ PathName = $command }
        if ($result.ReturnValue -ne 0) { throw "The service $Name cannot be changed: error $($result.ReturnValue)." }
    } else {
        $null = New-Service -Name $Name -BinaryPathName $command -StartupType Automatic -Description 'Keep this Azure VM a Kubernetes node'
    }
    Invoke-ServiceControl failure $Name reset= 86400 actions= restart/5000
    Invoke-ServiceControl failureflag $Name 1
}

function Install-Agent([string]$Source, [string]$ProgramDir, [string]$DataDir) {
    if (-not (Test-Administrator)) { throw 'Installing needs an administrator. Run this script from an elevated prompt.' }
    $files = 'agent.exe', 'config.schema.json', 'LICENSE', 'third-party-notices.txt'
    foreach ($file in $files) {
        if (-not (Test-Path -LiteralPath (Join-Path $Source $file))) { throw "$file is not beside this script. Unpack the whole zip first." }
    }
    Protect-Folder $DataDir

    $program = Join-Path $ProgramDir 'agent.exe'
    $isUpgrade = -not (Test-SameContent (Join-Path $Source 'agent.exe') $program)
    [void][IO.Directory]::CreateDirectory($ProgramDir)
    foreach ($file in $files) { Install-File (Join-Path $Source $file) (Join-Path $ProgramDir $file) }
    Register-Daemon $program

    # A leftover program means that an earlier upgrade ended before its restart.
    $replaced = @(Get-ChildItem -LiteralPath $ProgramDir -Filter '*.old')
    $isOwed = $isUpgrade -or @($replaced | Where-Object Name -Like 'agent.exe.*').Count -gt 0
    if ($isOwed -and (Get-Service -Name $Name).Status -in 'Running', 'StartPending') { Restart-Service -Name $Name }
    # The identity service may still run from one. Renamed, it owes no restart, and goes at a later run.
    foreach ($file in $replaced) { Move-Item -LiteralPath $file.FullName -Destination "$($file.FullName).unused" }
    Get-ChildItem -LiteralPath $ProgramDir -Filter '*.unused' | Remove-Item -Force -ErrorAction SilentlyContinue
    "installed $program"
}

# Dot-sourcing the script only defines its functions.
if ($MyInvocation.InvocationName -ne '.') {
    Install-Agent $PSScriptRoot "C:\Program Files\$Name" "C:\ProgramData\$Name"
}
