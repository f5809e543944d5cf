from sqlalchemy import BigInteger, ForeignKey
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


class Base(DeclarativeBase):
    id: Mapped[int] = mapped_column(BigInteger, primary_key=True)


class Product(Base):
    __tablename__ = "products"
    name: Mapped[str]
    cents: Mapped[int]


class Item(Base):
    __tablename__ = "items"
    order_id: Mapped[int] = mapped_column(ForeignKey("orders.id"))
    product_id: Mapped[int] = mapped_column(ForeignKey("products.id"))
    cents: Mapped[int]


class Order(Base):
    __tablename__ = "orders"
    shipping: Mapped[int]
    items: Mapped[list[Item]] = relationship()
