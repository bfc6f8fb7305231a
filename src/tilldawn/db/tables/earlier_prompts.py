from sqlalchemy import BigInteger, Column, Table, Text

from tilldawn.db.tables import metadata, reference, required

earlier_prompts = Table(
    "earlier_prompts",
    metadata,
    reference("card", "cards", primary_key=True),
    Column("last_run", BigInteger, primary_key=True),
    required("text", Text),
)
