"""What EcoTaxa's archives and their items are called."""

FOLDER_READER, ZIP_READER = "ecotaxa", "ecotaxa-zip"
TABLE_NAME = r"(?i)(^|/)ecotaxa[^/]*\.(tsv|txt)$"
MAX_TABLE_BYTES = 4 * 2**30
